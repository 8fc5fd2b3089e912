"""The worker's local database of files, preprocessed images and pseudonyms."""

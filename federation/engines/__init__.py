"""External model programs, controlled over HTTP with the INCISIVE platform's API. No Django."""

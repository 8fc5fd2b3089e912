"""Delete stored files that no database row will reference."""

import shutil
import time
from contextlib import suppress

from django.conf import settings

from federation.jobs.models import Job, JobState, get_uploads_root
from preprocessing.filesystem import list_directory, walk_files

TEMPORARY_FILE_MAX_AGE_SECONDS = 3600


def delete_orphaned_uploads() -> None:
    """Delete the upload directories of failed and withdrawn jobs."""
    job_ids = [directory.name for directory in list_directory(get_uploads_root(), "*-*")]
    jobs = Job.objects.filter(pk__in=job_ids, state__in=[JobState.FAILED, JobState.WITHDRAWN])
    for job in jobs:
        shutil.rmtree(job.upload_directory, ignore_errors=True)


def delete_stale_temporary_files() -> None:
    """Delete the `.draft` files left by processes that were killed during an atomic write."""
    cutoff_time = time.time() - TEMPORARY_FILE_MAX_AGE_SECONDS
    for path in walk_files(settings.FILES_ROOT):
        with suppress(FileNotFoundError):
            if path.suffix == ".draft" and path.stat().st_mtime < cutoff_time:
                path.unlink()

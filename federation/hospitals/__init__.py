"""Hospital registration, enrolment, revocation and membership."""

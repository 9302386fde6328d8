"""Running a backend through the cases, and reaching a verdict on it."""

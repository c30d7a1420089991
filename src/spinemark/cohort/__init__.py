"""Many scans: running them, resuming, the tables, the review page, and applying a reviewer's decisions."""

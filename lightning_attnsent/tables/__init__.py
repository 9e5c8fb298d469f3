"""Users' files, in and out. Nothing here needs torch."""

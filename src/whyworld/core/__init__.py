"""What every other package builds on: schemas, settings, errors and files."""

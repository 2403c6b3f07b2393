"""One module for each folder of src/ops. Each yields its `cases()`, and may set their default `TOLERANCE`."""

"""One module per entry point: take parameters, call the library, log to MLflow."""

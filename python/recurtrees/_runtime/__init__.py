"""Where work runs: threads, executors, progress and memory."""

"""What `run`, `worker`, `replay` and `demo` share: hosting a worker and a desk in this process."""

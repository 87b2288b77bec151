"""One module for each page. Its `routes(service)` are served under `/dashboard/api/<name>`."""

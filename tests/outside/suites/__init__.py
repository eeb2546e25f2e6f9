"""One module for each outside suite. Its `prepare` fetches and builds what the suite needs."""

"""The backend that calls servers: replicas and retries, the two lanes, and the messages."""

"""The NATS client: the event log, consumers, blobs, leases and RPC."""

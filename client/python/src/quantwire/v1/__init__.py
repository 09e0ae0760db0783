"""The generated stubs of the wire API, for callers that want it bare."""

"""`infer`: joint decisions under a policy's requirements."""

"""What `verify` and `doctor` share: the running edge, requests to it, and how answers compare with the prediction."""

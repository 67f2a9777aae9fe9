"""A cell as a base station configures it: when its occasions come, and gnb.yml."""

"""Channels that each keep their own pace, and the one way in which they come onto one clock."""

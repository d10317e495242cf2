"""Policy files: which calls are allowed, which wait for a person, and which are denied."""

from effectgate.policy.judging import Judgement, Policy

__all__ = ["Judgement", "Policy"]

"""Parks and resumes the caches of Hugging Face transformers models."""

from .prompt_cache import PromptCache, Report

__all__ = ["PromptCache", "Report"]

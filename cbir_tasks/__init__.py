"""Content-based image retrieval: index, query and evaluate image stores."""

__version__ = "0.1.0"

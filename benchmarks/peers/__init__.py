"""The same jobs done the usual way, with other libraries."""

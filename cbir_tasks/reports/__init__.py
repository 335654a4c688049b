"""Results as pages, tables and figures. Nothing here runs a job."""

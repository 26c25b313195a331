"""Components shared by all pages: tables, template tags, links, job progress and error responses."""

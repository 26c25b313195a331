"""Parsing log files into requests. `reader.read_log` is the entry point, and these modules are its stages.

files, streams          walk paths, decompress files and extract archives
text                    decode bytes into chunks of complete lines
sections                split chunks at header lines; `fast_path` tokenizes large combined logs
parser                  remove `wrappers`, and try the `formats` on each line
fields, times           convert text fields to typed columns
requests                apply `hashing` and `redaction`, and return rows to store
"""

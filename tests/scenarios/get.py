"""Prints each URL's body, through the proxy that the environment names."""
import sys
import urllib.request

for url in sys.argv[1:]:
    sys.stdout.buffer.write(urllib.request.urlopen(url).read())

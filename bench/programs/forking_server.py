"""Reads a count from each client, and sends that many lines from a child process.

usage: forking_server.py PORT
"""
import socketserver
import sys


class Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for number in range(int(self.rfile.readline())):
            self.wfile.write(b"%024d\n" % number)


socketserver.ForkingTCPServer(("", int(sys.argv[1])), Lines).serve_forever()

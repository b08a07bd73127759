format: 1
listen: 127.0.0.1:29058

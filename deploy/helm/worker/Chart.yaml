apiVersion: v2
name: mammofed-worker
description: A hospital's mammofed worker. Research software, not a medical device.
version: 0.3.0
appVersion: 0.3.0

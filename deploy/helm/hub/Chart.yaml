apiVersion: v2
name: mammofed-hub
description: The hub of a mammofed federation. Research software, not a medical device.
version: 0.3.0
appVersion: 0.3.0

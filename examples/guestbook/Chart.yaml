apiVersion: v2
name: guestbook
description: A web tier, a database with a volume and a nightly job, all made of BusyBox
version: 1.0.0

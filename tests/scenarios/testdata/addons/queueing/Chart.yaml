apiVersion: v2
name: queueing
version: 1.0.0
description: A CRD, and a webhook for it that the scenario serves.

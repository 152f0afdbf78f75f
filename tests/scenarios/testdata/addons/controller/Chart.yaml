apiVersion: v2
name: controller
version: 1.0.0
description: A controller that may stay unready until a ConfigMap exists.

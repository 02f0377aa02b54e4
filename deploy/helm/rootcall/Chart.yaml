apiVersion: v2
name: rootcall
description: An on-call investigator, which names what broke and shows evidence that you can check.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"

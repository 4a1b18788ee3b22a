apiVersion: v2
name: memory-interop
description: One memory for agents of every framework, served over HTTP and MCP from PostgreSQL.
type: application
version: 0.2.0
appVersion: 0.2.0

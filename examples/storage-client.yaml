# Fill in your provider's endpoint, ticket and certificate authority.
# `stowage dev` writes a copy that is ready for its own provider: kubectl apply -f .stowage/storage-client.yaml
apiVersion: v1
kind: Secret
metadata:
  name: example-ticket
  namespace: stowage-system
stringData:
  ticket: dev-ticket-1
---
apiVersion: stowage.dev/v1alpha1
kind: StorageClient
metadata:
  name: example
spec:
  storageProviderEndpoint: storage.example.com:50051
  onboardingTicketSecretRef:
    name: example-ticket
  # caBundle: base64 of a PEM file; without it the public authorities are trusted

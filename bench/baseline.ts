// The least that any function of this kind imports: what the cold starts are compared with.
export { DynamoDBClient, GetItemCommand, PutItemCommand } from '@aws-sdk/client-dynamodb';
export { ChangeMessageVisibilityCommand, SQSClient } from '@aws-sdk/client-sqs';
export { default as middy } from '@middy/core';

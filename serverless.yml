service: stowage

provider:
  name: aws
  runtime: nodejs24.x
  architecture: arm64
  environment:
    STOWAGE_CONFIG: stowage.yaml
    STOWAGE_TABLE: ${self:service}-${sls:stage}-ledger
    STOWAGE_QUEUE_PREFIX:
      Fn::Sub: https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${self:service}-${sls:stage}-

package:
  individually: true

functions:
  pv-save:
    handler: functions/pv-save/handler.handler
    package: { artifact: dist/lambda/pv-save.zip }
    timeout: 120
    events:
      - sqs:
          arn: { Fn::GetAtt: [PvSaveQueue, Arn] }
          batchSize: 10
          maximumConcurrency: 30
          functionResponseType: ReportBatchItemFailures
  protection:
    handler: functions/protection/handler.handler
    package: { artifact: dist/lambda/protection.zip }
    timeout: 120
    events:
      - sqs:
          arn: { Fn::GetAtt: [ProtectionQueue, Arn] }
          batchSize: 10
          maximumConcurrency: 30
          functionResponseType: ReportBatchItemFailures
  modify:
    handler: functions/modify/handler.handler
    package: { artifact: dist/lambda/modify.zip }
    timeout: 120
    events:
      - sqs:
          arn: { Fn::GetAtt: [ModifyQueue, Arn] }
          batchSize: 10
          maximumConcurrency: 30
          functionResponseType: ReportBatchItemFailures
  quota:
    handler: functions/quota/handler.handler
    package: { artifact: dist/lambda/quota.zip }
    timeout: 120
    events:
      - sqs:
          arn: { Fn::GetAtt: [QuotaQueue, Arn] }
          batchSize: 10
          maximumConcurrency: 30
          functionResponseType: ReportBatchItemFailures
  storage-client:
    handler: functions/storage-client/handler.handler
    package: { artifact: dist/lambda/storage-client.zip }
    timeout: 120
    events:
      - sqs:
          arn: { Fn::GetAtt: [StorageClientQueue, Arn] }
          batchSize: 10
          maximumConcurrency: 30
          functionResponseType: ReportBatchItemFailures
  protection-admission:
    handler: functions/protection/admission-handler.handler
    package: { artifact: dist/lambda/protection-admission.zip }
    timeout: 10
  quota-admission:
    handler: functions/quota/admission-handler.handler
    package: { artifact: dist/lambda/quota-admission.zip }
    timeout: 10
  sweep:
    handler: functions/sweep/handler.handler
    package: { artifact: dist/lambda/sweep.zip }
    timeout: 120
    events:
      - schedule: rate(1 minute)

resources:
  Resources:
    Ledger:
      Type: AWS::DynamoDB::Table
      Properties:
        TableName: ${self:service}-${sls:stage}-ledger
        BillingMode: PAY_PER_REQUEST
        AttributeDefinitions:
          - { AttributeName: pk, AttributeType: S }
          - { AttributeName: sk, AttributeType: S }
        KeySchema:
          - { AttributeName: pk, KeyType: HASH }
          - { AttributeName: sk, KeyType: RANGE }
        TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }
    PvSaveQueue:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-pv-save
        VisibilityTimeout: 720
        RedrivePolicy: { deadLetterTargetArn: { Fn::GetAtt: [PvSaveDeadLetters, Arn] }, maxReceiveCount: 1000 }
    PvSaveDeadLetters:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-pv-save-dead
    ProtectionQueue:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-protection
        VisibilityTimeout: 720
        RedrivePolicy: { deadLetterTargetArn: { Fn::GetAtt: [ProtectionDeadLetters, Arn] }, maxReceiveCount: 1000 }
    ProtectionDeadLetters:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-protection-dead
    ModifyQueue:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-modify
        VisibilityTimeout: 720
        RedrivePolicy: { deadLetterTargetArn: { Fn::GetAtt: [ModifyDeadLetters, Arn] }, maxReceiveCount: 1000 }
    ModifyDeadLetters:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-modify-dead
    QuotaQueue:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-quota
        VisibilityTimeout: 720
        RedrivePolicy: { deadLetterTargetArn: { Fn::GetAtt: [QuotaDeadLetters, Arn] }, maxReceiveCount: 1000 }
    QuotaDeadLetters:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-quota-dead
    StorageClientQueue:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-storage-client
        VisibilityTimeout: 720
        RedrivePolicy: { deadLetterTargetArn: { Fn::GetAtt: [StorageClientDeadLetters, Arn] }, maxReceiveCount: 1000 }
    StorageClientDeadLetters:
      Type: AWS::SQS::Queue
      Properties:
        QueueName: ${self:service}-${sls:stage}-storage-client-dead

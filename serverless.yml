# `stowage package` writes the zips and dist/stack.json. The latter holds what follows from the controllers and the
# settings: queues, roles, EKS access, alarms and the dashboard (deploy/stack/). `stowage dev` follows this file too.
# The stack's options may override a function's concurrency (deploy/stack/stack.ts).
service: stowage
# The schema lists fewer regions than AWS has, so `stowage` relaxes it for a region that the AWS SDK knows.
configValidationMode: ${env:STOWAGE_SCHEMA_MODE, 'error'}

provider:
  name: aws
  runtime: nodejs24.x
  architecture: arm64
  memorySize: ${file(dist/stack.json):memorySize}
  versionFunctions: false
  logRetentionInDays: ${file(dist/stack.json):logRetentionDays}
  vpc: ${file(dist/stack.json):vpc, null}
  kmsKeyArn: ${file(dist/stack.json):encryptionKey, null}
  stackTags: ${file(dist/stack.json):tags}
  environment:
    STOWAGE_CONFIG: stowage.json
    STOWAGE_DEPLOYMENT: ${self:service}-${sls:stage}
    STOWAGE_TABLE: ${self:service}-${sls:stage}-ledger
    STOWAGE_QUEUE_PREFIX: &queuePrefix
      Fn::Sub: https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${self:service}-${sls:stage}-

package:
  individually: true

# Those of custom.functions that some cluster's settings turn on.
functions: ${file(dist/stack.json):functions}

custom:
  functions:
    pv-save:
      handler: functions/pv-save/handler.handler
      package: { artifact: dist/lambda/pv-save.zip }
      role: { Fn::Sub: "${PvSaveRole.Arn}" }
      timeout: 120
      events:
        - sqs:
            arn: { Fn::GetAtt: [PvSaveQueue, Arn] }
            batchSize: 10
            # Until its circuit breaker opens, a driver that hangs keeps every invocation that it gets.
            maximumConcurrency: 50
            functionResponseType: ReportBatchItemFailures
    protection:
      handler: functions/protection/handler.handler
      package: { artifact: dist/lambda/protection.zip }
      role: { Fn::Sub: "${ProtectionRole.Arn}" }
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
      role: { Fn::Sub: "${ModifyRole.Arn}" }
      timeout: 120
      events:
        - sqs:
            arn: { Fn::GetAtt: [ModifyQueue, Arn] }
            batchSize: 10
            # Until its circuit breaker opens, a driver that hangs keeps every invocation that it gets.
            maximumConcurrency: 50
            functionResponseType: ReportBatchItemFailures
    quota:
      handler: functions/quota/handler.handler
      package: { artifact: dist/lambda/quota.zip }
      role: { Fn::Sub: "${QuotaRole.Arn}" }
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
      role: { Fn::Sub: "${StorageClientRole.Arn}" }
      timeout: 120
      events:
        - sqs:
            arn: { Fn::GetAtt: [StorageClientQueue, Arn] }
            batchSize: 10
            maximumConcurrency: 30
            functionResponseType: ReportBatchItemFailures
    trash:
      handler: functions/trash/handler.handler
      package: { artifact: dist/lambda/trash.zip }
      role: { Fn::Sub: "${TrashRole.Arn}" }
      timeout: 120
      events:
        - sqs:
            arn: { Fn::GetAtt: [TrashQueue, Arn] }
            batchSize: 10
            maximumConcurrency: 30
            functionResponseType: ReportBatchItemFailures
    quota-admission:
      handler: functions/quota/admission-handler.handler
      package: { artifact: dist/lambda/quota-admission.zip }
      role: { Fn::Sub: "${QuotaAdmissionRole.Arn}" }
      timeout: 10
    sweep:
      handler: functions/sweep/handler.handler
      package: { artifact: dist/lambda/sweep.zip }
      role: { Fn::Sub: "${SweepRole.Arn}" }
      timeout: 120
      # The next run is the retry.
      maximumRetryAttempts: 0
      maximumEventAge: 60
      events:
        - schedule: rate(1 minute)

resources:
  - Resources:
      Ledger:
        Type: AWS::DynamoDB::Table
        # It may be the only record of a volume. One kept from a failed first deploy would make every retry fail.
        DeletionPolicy: RetainExceptOnCreate
        UpdateReplacePolicy: Retain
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
          PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
    Outputs:
      Table:
        Value: { Ref: Ledger }
      QueuePrefix:
        Value: *queuePrefix
  - ${file(dist/stack.json):resources}

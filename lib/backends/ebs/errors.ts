import { errorMessage, ignoring } from '../../errors.ts';
import { BackendError, type Code, deniesCaller, hasCode } from '../backend.ts';

const THROTTLED = /^(RequestLimitExceeded|Throttling.*)$/;

/**
 * Maps EC2's errors to gRPC codes. Account limits and the daily limit on modifications are FailedPrecondition, which is
 * final. ResourceExhausted would make a modification uncertain, so that the user could not go back, and would send a
 * new claim to another node for nothing.
 */
const CODES_BY_NAME: [RegExp, Code][] = [
  [THROTTLED, 'Unavailable'],
  [/^(IncorrectModificationState|ConcurrentTagAccess)$/, 'Aborted'],
  [/^InsufficientVolumeCapacity$/, 'ResourceExhausted'],
  [/(Limit|Rate)Exceeded$|^(IncorrectState|VolumeInUse)$/, 'FailedPrecondition'],
  [/^IdempotentParameterMismatch$/, 'AlreadyExists'],
  [/^Invalid(Volume|VolumeModification|Snapshot)\.NotFound$/, 'NotFound'],
  [
    /^(AuthFailure|InvalidClientTokenId|RequestExpired|ExpiredToken|SignatureDoesNotMatch|CredentialsProviderError)$/,
    'Unauthenticated',
  ],
  [/^(UnauthorizedOperation|OptInRequired|Blocked)$/, 'PermissionDenied'],
  [/^(Invalid|Unknown(Parameter|VolumeType)|Unsupported|MissingParameter|ValidationError)/, 'InvalidArgument'],
];

/** A failed request to EC2, which `took` so many milliseconds. */
export class Ec2Error extends BackendError {
  /** EC2's own name for the error. */
  readonly reason: string;
  /** EC2 turned the request down, so it had no effect. */
  readonly refused: boolean;

  constructor(action: string, error: unknown, took = 0) {
    const { name = 'Error', $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
    const known = CODES_BY_NAME.find(([pattern]) => pattern.test(name))?.[1];
    const status = $metadata?.httpStatusCode ?? 0;
    const rejected = status >= 400 && status < 500 && status !== 408;
    const code = known ?? (rejected ? 'Internal' : 'Unavailable');
    super(code, `${action}: ${name}: ${errorMessage(error)}`, {
      silentFor: code === 'Unavailable' ? took : 0,
      denial: deniesCaller(code) || name.includes('KMS') ? name : undefined,
    });
    this.reason = name;
    this.refused = known !== undefined || rejected;
  }
}

export const isThrottled = (error: unknown): boolean => error instanceof Ec2Error && THROTTLED.test(error.reason);

export const invalid = (why: string): BackendError => new BackendError('InvalidArgument', why);

/** For `.catch`: what EC2 does not have becomes `undefined`. */
export const unlessMissing = ignoring(hasCode('NotFound'));

import { InputError } from './errors.ts';

/** Kubernetes keeps quantities to a billionth, so an amount is an exact count of billionths. */
export const UNIT = 1_000_000_000n;

const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const QUANTITY = /^([+-]?)(?=\.?\d)(\d{0,64})(?:\.(\d{0,64}))?(?:([KMGTPE]i)|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;

const divideRoundingUp = (dividend: bigint, divisor: bigint): bigint => (dividend + divisor - 1n) / divisor;

/** Billionths, rounded away from zero as Kubernetes does. */
export function parseQuantity(text: string | number): bigint {
  const match = QUANTITY.exec(String(text));
  if (!match) throw new InputError(`${JSON.stringify(String(text).slice(0, 64))} is not a quantity`);
  const [, sign, whole = '', fraction = '', binary = '', exponent, decimal = ''] = match;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary));
  const scale = (exponent ? Number(exponent) + 9 : 3 * DECIMAL_SUFFIXES.indexOf(decimal)) - fraction.length;
  const amount = scale >= 0 ? digits * 10n ** BigInt(scale) : divideRoundingUp(digits, 10n ** BigInt(-scale));
  return sign === '-' ? -amount : amount;
}

/** Whole bytes, rounded up. */
export function parseBytes(text: string | number): bigint {
  return divideRoundingUp(parseQuantity(text), UNIT);
}

function withLargestSuffix(amount: bigint, base: bigint, suffixes: string[]): string {
  if (amount === 0n) return '0';
  const power = suffixes.findLastIndex((_, index) => amount % base ** BigInt(index) === 0n);
  return `${amount / base ** BigInt(power)}${suffixes[power]}`;
}

/** Bytes in the largest binary unit that is exact. */
export function formatBytes(bytes: bigint): string {
  return withLargestSuffix(bytes, 1024n, BINARY_SUFFIXES);
}

/** Billionths in the largest decimal unit that is exact. */
export function formatDecimal(amount: bigint): string {
  return withLargestSuffix(amount, 1000n, DECIMAL_SUFFIXES);
}

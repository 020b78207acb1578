import type { Race, Timing } from './race.ts';

const WIDTH = 720;
const LABELS = 150;
const PLOT = 500;
const ROW = 22;
const COLOURS = ['#0b6e99', '#7a8793', '#c3cad1'];

function bar({ contender, median, min, max }: Timing, row: number, longest: number): string {
  const x = (seconds: number): string => (LABELS + (PLOT * seconds) / longest).toFixed(1);
  const y = ROW * (row + 1);
  return [
    `<text x="${LABELS - 8}" y="${y + 4}" text-anchor="end">${contender}</text>`,
    `<path d="M${LABELS} ${y}H${x(median)}" stroke="${COLOURS[row]}" stroke-width="16"/>`,
    `<path d="M${x(min)} ${y - 4}v8m0 -4H${x(max)}m0 -4v8" stroke="#111" fill="none"/>`,
    `<text x="${x(max)}" dx="6" y="${y + 4}">${median.toFixed(1)} s</text>`,
  ].join('\n');
}

/** One panel per workload, each on a scale of its own. */
export function drawChart(races: Race[]): string {
  const panelHeight = ROW * 5;
  const panels = races.map(({ workload, ours, peers }, index) => {
    const timings = peers ? [ours, peers.lifted, peers.default] : [ours];
    const longest = Math.max(...timings.map(({ max }) => max));
    return `<g transform="translate(0 ${56 + index * panelHeight})">
<text x="12" font-weight="bold">${workload.title}</text>
${timings.map((timing, row) => bar(timing, row, longest)).join('\n')}
</g>`;
  });
  const title =
    'Seconds to finish: median, with fastest and slowest run. Shorter is better; each panel has its own scale.';
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${36 + races.length * panelHeight}" font-family="sans-serif" font-size="12">
<title>${title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" fill="#444">${title}</text>
${panels.join('\n')}
</svg>
`;
}

import type { AuditReport, Total } from '../report.ts';
import { DASH, groupName, isolated, whole } from './html-text.ts';
import { describeTally, isEmpty, isUnknown, usd } from './spend-text.ts';

const FIRST_GROUPS = 12;

type Group = AuditReport['totals']['byGroup'][number];

export const spent = ({ spend }: Total): string => (isUnknown(spend) ? DASH : usd(spend.monthlyUsd));

/** A sum of nothing but what has no price is unknown, not zero. */
export const partOf = ({ unpricedVolumes }: Total, amount: number): string =>
  amount === 0 && unpricedVolumes > 0 ? DASH : usd(amount);

/** Bars are SVG because the page's policy forbids style attributes, and printers drop backgrounds. Each lies over the last. */
function bar({ spend, wasteUsd, monthlyUsd }: Total, longest: number): string {
  const layer = (name: string, amount: number): string =>
    amount > 0
      ? `<rect class="${name}" width="${Math.max(0.5, (100 * amount) / longest).toFixed(1)}%" height="100%" rx="2"/>`
      : '';
  return `<svg aria-hidden="true">${layer('spend', spend.monthlyUsd)}${layer('waste', wasteUsd)}${layer('saving', monthlyUsd)}</svg>`;
}

const figure = (name: string, label: string, value: string): string =>
  `<span class="figure ${name}"><small>${label} </small><b>${value}</b></span>`;

function row(total: Group, longest: number): string {
  const { group, spend, wasteUsd, monthlyUsd, findings } = total;
  const unpriced = isEmpty(spend.unpriced) ? '' : ` · with no price: ${describeTally(spend.unpriced)}`;
  return `<li><span class="label">${groupName(group)}</span>
<span class="bar">${bar(total, longest)}<small>${describeTally(spend)}${unpriced}</small></span>
${figure('spend', 'Spend', spent(total))} ${figure('waste', 'Waste', partOf(total, wasteUsd))}
${figure('saving', 'Fixes save', partOf(total, monthlyUsd))} ${figure('count', 'Findings', whole(findings))}</li>`;
}

const HEAD = `<p class="head" aria-hidden="true"><span></span><span></span><span class="key spend">Spend</span>
<span class="key waste">Waste</span><span class="key saving">Fixes save</span><span>Findings</span></p>`;

/** Every group is on the page, so that each team finds its own. */
export function chart({ by, totals: { byGroup } }: AuditReport): string {
  if (byGroup.length === 0) return '';
  const longest = byGroup.reduce((most, { spend, wasteUsd }) => Math.max(most, spend.monthlyUsd, wasteUsd), 0);
  const list = (groups: Group[]): string => `<ol>${groups.map((each) => row(each, longest)).join('\n')}</ol>`;
  const rest = byGroup.slice(FIRST_GROUPS);
  const restSpend = usd(rest.reduce((sum, { spend }) => sum + spend.monthlyUsd, 0));
  const more = `<details><summary>${whole(rest.length)} more, with a spend of ${restSpend}</summary>${list(rest)}</details>`;
  return `<section id="chart"><h2>Monthly spend by ${isolated(by)}</h2>
${HEAD}${list(byGroup.slice(0, FIRST_GROUPS))}${rest.length > 0 ? more : ''}</section>`;
}

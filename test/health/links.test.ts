import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { GAUGES } from '../../bridge/health/samples.ts';
import { alarms } from '../../deploy/stack/alarms.ts';
import { loadStackOptions } from '../../deploy/stack/options.ts';
import { packageFile } from '../../lib/package-file.ts';
import { CHART, helm, manifestsIn } from '../deploy/support/helm.ts';
import { configOf } from '../support/in-process.ts';
import { haveTools } from '../support/tools.ts';
import { anchorsOf, readPage } from './runbook.ts';

const RUNBOOK = 'https://wiki.test/runbook';
const entries = anchorsOf('runbook.md').map((anchor) => `${RUNBOOK}#${anchor}`);

it('links each alarm to a heading of the runbook, and lists it', () => {
  const config = configOf({ drivers: { 'a.b': { endpoint: 'a:1', sidecars: {} } } });
  const { AlarmTopic: _, ...all } = alarms(config, { ...loadStackOptions(undefined), runbookUrl: `${RUNBOOK}#top` });
  const links = Object.values(all).map(({ Properties }) => Properties.AlarmDescription.split(' See ')[1]);
  expect(links).toEqual(expect.arrayContaining([`${RUNBOOK}#fail-back`, `${RUNBOOK}#recursion`]));
  for (const link of links) {
    expect(entries).toContain(link);
    expect(readPage('reference/monitoring.md')).toContain(link.replace(RUNBOOK, 'runbook.md'));
  }
});

it('documents each gauge', () => {
  expect(Object.keys(GAUGES).filter((name) => !readPage('reference/monitoring.md').includes(`\`${name}`))).toEqual([]);
});

describe.runIf(haveTools)("the chart's monitoring", () => {
  const text = (values) => helm(['template', 'stowage', CHART], 'clusters: { main: { eks: { name: x } } }', { values });

  it('renders the same bytes twice, with rules that link to the runbook and a monitor that finds the bridge', async () => {
    const values = {
      'monitoring.serviceMonitor.enabled': true,
      'monitoring.prometheusRule.enabled': true,
      'monitoring.prometheusRule.labels.release': 'ours',
      'monitoring.prometheusRule.runbookUrl': RUNBOOK,
      'monitoring.dashboard.enabled': true,
    };
    const [first, second] = await Promise.all([text(values), text(values)]);
    expect(first).toBe(second);
    const { find } = manifestsIn(first);

    const { metadata, spec } = find('PrometheusRule', 'stowage');
    expect(metadata.labels.release).toBe('ours');
    expect(spec.groups[0].rules).not.toEqual([]);
    for (const { alert, annotations } of spec.groups[0].rules) {
      expect(entries).toContain(annotations.runbook_url);
      expect(readPage('reference/monitoring.md')).toContain(alert);
    }

    const { selector, endpoints } = find('ServiceMonitor', 'stowage-bridge').spec;
    const service = find('Service', 'stowage-bridge');
    expect(service.metadata.labels).toMatchObject(selector.matchLabels);
    expect(service.spec.ports.find(({ name }) => name === endpoints[0].port).targetPort).toBe('metrics');

    expect(find('ConfigMap', 'stowage-dashboard')).toMatchObject({
      metadata: { labels: { grafana_dashboard: '1' } },
      data: { 'stowage.json': readFileSync(packageFile('deploy/chart/monitoring/dashboard.json'), 'utf8') },
    });
  });

  it('is left out by default', async () => {
    expect(await text({})).not.toMatch(/monitoring\.coreos\.com|stowage-dashboard/);
  });
});

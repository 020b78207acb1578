import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../../lib/package-file.ts';
import { anchorsOf } from '../health/runbook.ts';

const find = (...patterns) => globSync(patterns, { cwd: packageFile() });
const read = (file) => readFileSync(packageFile(file), 'utf8');

function resolves(file, anchor) {
  if (!existsSync(packageFile(file))) return false;
  return !anchor || anchorsOf(relative('docs', file)).includes(anchor);
}

function expectAllToResolve(links) {
  expect(links.length).toBeGreaterThan(10);
  const broken = links.filter(({ file, anchor }) => !resolves(file, anchor));
  expect(broken.map(({ from, text }) => `${from}: ${text}`)).toEqual([]);
}

it('resolves every relative link and anchor in the docs', () => {
  const links = find('README.md', 'CHANGELOG.md', 'docs/**/*.md').flatMap((from) => {
    const prose = read(from).replace(/```.*?```/gs, '');
    return [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([text, path, anchor]) => ({
      from,
      text,
      file: path ? join(dirname(from), path) : from,
      anchor,
    }));
  });
  expectAllToResolve(links);
});

it('resolves every page that the source, the chart and the examples mention', () => {
  const folders = 'bench,bin,bridge,cli,deploy,dev,examples,functions,lib,scripts,test';
  const files = find(`{${folders}}/**/*.{ts,js,mjs,yaml,json,tpl,txt,tf}`, 'serverless.yml');
  const mentions = files.flatMap((from) =>
    [...read(from).matchAll(/(?<![\w/])(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([text, file, anchor]) => ({
      from,
      text,
      file,
      anchor,
    })),
  );
  expectAllToResolve(mentions);
});

import { describe, expect, it } from 'vitest';
import { isDeletable, volumeKey, volumeKeyOf, volumeKeysNeededBy } from '../../lib/volumes/identity.ts';

const of =
  (driver) =>
  (volumeHandle, volumeAttributes = undefined, mountOptions = undefined) => ({
    spec: { csi: { driver, volumeHandle, volumeAttributes }, mountOptions },
  });
const [ebs, efs, s3] = ['ebs', 'efs', 's3'].map((name) => of(`${name}.csi.aws.com`));
const [smb, nfs] = ['smb', 'nfs'].map((name) => of(`${name}.csi.k8s.io`));

describe('two PVs', () => {
  it.each([
    [ebs('vol-1'), ebs('aws://us-east-1a/vol-1')],
    [ebs('vol-1'), { spec: { awsElasticBlockStore: { volumeID: 'aws://us-east-1a/vol-1' } } }],
    [ebs('vol-1'), of('ebs.csi.eks.amazonaws.com')('vol-1')],
    [efs('efs:fs-a::fsap-b'), efs('fs-a::fsap-b')],
    [efs('fs-a::fsap-b'), efs('fs-a:/dir:fsap-b')],
    [efs('fs-a'), efs('efs:fs-a:/:')],
    [s3('a', { bucketName: 'b' }, ['prefix x/']), s3('c', { bucketName: 'b' }, ['region r,--prefix=x/'])],
    [smb('host/share#dir#pv-1#'), smb('//HOST/Share#dir/#pv-2#archive')],
    [smb('host/share#dir##'), smb('any', { Source: '\\\\host\\share', subDir: 'dir' })],
    [nfs('host#share#dir##'), nfs('host/share/dir')],
    [nfs('host#share#dir##'), nfs('any', { server: 'host', share: '/share/dir/' })],
    [nfs('host#share#dir##', { server: 'one', share: '/' }), nfs('host#share#dir##', { server: 'two', share: '/' })],
  ])('are one volume: %j and %j', (a, b) => expect(volumeKeyOf(a)).toBe(volumeKeyOf(b)));

  it.each([
    [efs('fs-a::fsap-b'), efs('fs-a::fsap-c')],
    [efs('fs-a::fsap-b'), efs('fs-a')],
    [efs('fs-a:/one'), efs('fs-a:/two')],
    [s3('h', { bucketName: 'a' }), s3('h', { bucketName: 'b' })],
    [s3('h', { bucketName: 'a' }, ['prefix x/']), s3('h', { bucketName: 'a' }, ['prefix y/'])],
    [smb('h', { source: '//host/one' }), smb('h', { source: '//host/two' })],
    [nfs('h', { server: 'host', share: '/a' }), nfs('h', { server: 'host', share: '/A' })],
    [nfs('host#share#dir#pv-1#retain'), nfs('host#share#dir#pv-2#retain')],
    [of('other')('efs:fs-a'), of('other')('fs-a')],
  ])('are two volumes: %j and %j', (a, b) => expect(volumeKeyOf(a)).not.toBe(volumeKeyOf(b)));
});

const inDir = { server: 'host', share: '/share', subDir: 'dir' };
const filledIn = { ...inDir, subDir: ['$', '{pvc.metadata.name}'].join(''), 'csi.storage.k8s.io/pvc/name': 'dir' };

it.each([
  [nfs('any', { ...inDir, subDir: 'dir/below' }), true],
  [nfs('other#export#name##', inDir), true],
  [nfs('any', filledIn), true],
  [{ spec: { nfs: { server: 'host', path: '/share/dir' } } }, true],
  [nfs('host#share#dir2##', { ...inDir, subDir: 'dir2' }), false],
  [nfs('any', { ...inDir, subDir: '' }), false],
])('whether %j needs a directory of an NFS share: %s', (pv, needs) => {
  expect(volumeKeysNeededBy(pv).includes(volumeKey('nfs.csi.k8s.io', 'host#share#dir##'))).toBe(needs);
});

it('knows an access point that is a mount option', () => {
  expect(volumeKeysNeededBy(efs('fs-a', {}, ['tls', 'accesspoint=fsap-b']))).toContain(
    volumeKeyOf(efs('fs-a::fsap-b')),
  );
});

it('knows the handles for which DeleteVolume does nothing', () => {
  const spared = [efs('fs-a:/dir'), s3('h'), smb('h'), nfs('h'), smb('host/share#dir#pv#Retain')];
  const destroyed = [ebs('vol-1'), efs('fs-a::fsap-b'), smb('host/share##'), nfs('a#b#c'), of('other')('h')];
  expect([...spared, ...destroyed].filter(isDeletable)).toEqual(destroyed);
});

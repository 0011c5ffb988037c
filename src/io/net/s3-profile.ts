// The settings that boto3 obeys and the JavaScript SDK does not.
import { homedir } from 'node:os';
import { getProfileName, loadSharedConfigFiles } from '@smithy/core/config';
import { RefusedError } from '../errors.js';

const KEY_SOURCES = /^(aws_access_key_id|role_arn|credential_process|sso_.*|login_session)$/;

export interface Profile {
  /** The profile that AWS_DEFAULT_PROFILE names, with its endpoint, which the SDK looks up only under AWS_PROFILE. */
  chosen?: { name: string; endpoint?: string };
  region?: string;
  addressingStyle: string;
  caBundle?: string;
  /** The environment's keys, if AWS_PROFILE names a profile with none, or there is a `chosen` one. The SDK would pass over them. */
  keys?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
}

/** It reads the files anew, which also renews the SDK's own copy of them. */
export async function readProfile(): Promise<Profile> {
  const { env } = process;
  const { configFile, credentialsFile } = await loadSharedConfigFiles({ ignoreCache: true });
  const chosen = (!env.AWS_PROFILE && env.AWS_DEFAULT_PROFILE) || undefined;
  const name = getProfileName({ profile: chosen });
  if (name !== 'default' && chosen && !configFile[name] && !credentialsFile[name])
    throw new RefusedError(`AWS_DEFAULT_PROFILE names ${name}, and AWS's files have no such profile`);
  const profile = { ...configFile[name], ...credentialsFile[name] };
  const services = profile.services ? configFile[`services.${profile.services}`] : undefined;
  const addressingStyle = services?.['s3.addressing_style'] ?? profile['s3.addressing_style'] ?? 'auto';
  if (!['auto', 'path', 'virtual'].includes(addressingStyle))
    throw new RefusedError(`addressing_style in AWS's config must be auto, path or virtual, not ${addressingStyle}`);
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const lacksKeys = env.AWS_PROFILE && !Object.keys(profile).some((key) => KEY_SOURCES.test(key));
  const endpoint =
    env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || services?.['s3.endpoint_url'] || profile.endpoint_url;
  // boto3 takes a key in any case. The SDK would pass over this one, and send the requests to Amazon.
  const unread = Object.keys(profile).find((key) => key !== 'endpoint_url' && key.toLowerCase() === 'endpoint_url');
  if (unread && !endpoint) throw new RefusedError(`write ${unread} in AWS's config as endpoint_url`);
  return {
    chosen: chosen ? { name, endpoint } : undefined,
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined,
    addressingStyle,
    caBundle: (env.AWS_CA_BUNDLE || profile.ca_bundle)?.replace(/^~(?=\/)/, homedir),
    keys:
      (lacksKeys || chosen) && accessKeyId && secretAccessKey
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined }
        : undefined,
  };
}

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { readProfile } from '../../dist/src/io/net/s3-profile.js';
import { newFolder } from '../helpers/run.js';

test("an endpoint's key in capitals, which boto3 obeys, is not passed over", async () => {
  const path = join(newFolder(), 'config');
  for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) delete process.env[name];
  Object.assign(process.env, { AWS_CONFIG_FILE: path, AWS_SHARED_CREDENTIALS_FILE: '/dev/null' });
  writeFileSync(path, '[default]\nENDPOINT_URL = http://127.0.0.1:9\n');
  await assert.rejects(readProfile(), /write ENDPOINT_URL in AWS's config as endpoint_url/);
});

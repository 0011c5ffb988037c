import { startCheckService } from '../src/fanout/check/checker.js';
import type { CheckSettings } from '../src/fanout/check/output-check.js';
import { serve } from '../src/io/pool/serve.js';

export default serve((settings: CheckSettings) => startCheckService(settings));

import { startCheckService } from '../src/fanout/checker.js';
import type { CheckSettings } from '../src/fanout/output-check.js';
import { serve } from '../src/io/serve.js';

export default serve((settings: CheckSettings) => startCheckService(settings));

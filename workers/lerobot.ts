import { serve } from '../src/io/pool/serve.js';
import { startLerobotService } from '../src/lerobot/job/service.js';

export default serve(startLerobotService);

import { serve } from '../src/io/serve.js';
import { startLerobotService } from '../src/lerobot/service.js';

export default serve(startLerobotService);

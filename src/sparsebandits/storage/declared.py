"""The names that our objects are stored under. These are the format; the names in the code are free.

Each entry is a stored type, then where its class is now and the fields that it adds to its bases'. A field
is `stored=attribute` where the two differ. docs/formats.md says what each kind of change takes.
"""

# fmt: off
TYPES: dict[str, tuple[str, str]] = {
    "agent": ("agent.state:AgentState", """settings loop ledger requests orders requested warmed widths matrix_offset
        tallies created timeline usual receipts silence held retracted must_relearn excused pruned erased
        scorebook units purchases purse tabs"""),
    "pruned": ("agent.state:Pruned", "before learner units"),
    "settings": ("agent.settings:Settings", """arms policy policy_given seed features budget costs explore expire_after
        default_reward max_pending half_life kinds reward_per_cost discounts requires combine baseline
        holdout sticky caps arm_costs spend spend_period"""),
    "ledger": ("agent.ledger:Ledger", """issued waiting pending blocks first_numbers tokens expired_bits expired
        conflicts conflicted_at before_call marks"""),
    "pending": ("agent.ledger:Pending", "arm made_at reward"),
    "block": ("agent.ledger:Block", "numbers examples times arms made_at rewards is_waiting"),
    "receipts": ("agent.receipts:Receipts", "runs"),
    "receipt": ("agent.receipts:Receipt", "ids arms positions probabilities exact held_out read costs made_at"),
    "timeline": ("agent.timeline:Timeline", "first span periods"),
    "period": ("agent.timeline:Period", "began_at decisions rewards total cost arms"),
    "usual-values": ("agent.usual_values:UsualValues", "seen rows"),
    "scorebook": ("monitoring.scorebook:Scorebook", "rivals notes cells tables room news more_news sums points"),
    "sums": ("monitoring.sums:Sums", "buckets totals"),
    "units": ("monitoring.assignment:Units", "salt kept"),
    "purse": ("spending.purse:Purse", "limits arm_costs rate lump buys_features rows left planned"),
    "limit": ("spending.limit:Limit", "share bank used level experience saved"),
    "period-limit": ("spending.periods:PeriodLimit", "total period began ends marks decisions call lead"),

    "loop": ("loop.loop:Loop", """problem encoder rng explore time fade_every=decay_every fade_factor=decay_factor
        policy policy_rng offsets outliers opening waiting learned_time lateness spread"""),
    "spread": ("numerics.spread:Spread", "count mean squares"),
    "opening": ("loop.opening:Opening", "policy lessons=feedbacks"),
    "outliers": ("features.outliers:Outliers", "low high count held"),
    "silence": ("loop.silence:Silence", """cohorts waits stops arms calls made closed queue queue_arms rows earlier
        decisions reports reviewed_reports arrivals before_run at_run run failures low high reviewed heard is_zero
        presumes has_presumed is_behind"""),
    "jottings": ("loop.silence:Jottings", "cells blocks"),
    "cohorts": ("loop.cohorts:Cohorts", "marks counts"),
    "waits": ("loop.waits:Waits", "ages rewards zeros"),
    "stops": ("loop.stops:Stops", "lost doubtful silent lacked expected came spans is_stopped"),
    "feedbacks": ("loop.feedback:Feedbacks", "singles blocks"),
    "played": ("loop.turns:Played", "example time"),
    "offsets": ("loop.offsets:Offsets", "rewarded carry_level blank"),
    "problem": ("core.problem:Problem", """features arms horizon budget costs box owners reward_per_cost groups
        discounted requires for_sale slot_columns half_life"""),
    "order": ("acquisition.order:Order", "context arms arm_features held ticket bought asked earlier"),
    "reading": ("core.records:Reading", "features note"),
    "example": ("core.records:Example", "values columns width model reading note arm weight offset"),
    "examples": ("core.examples:Examples", "rows columns width models arms notes weights"),

    "encoder": ("features.encoder:Encoder", """problem standardise declared names features positions kinds notations
        words arm_numbers contexts sparse_contexts arm_records matrices products arm_names standing"""),
    "standing-offer": ("features.standing_offer:StandingOffer", "arms records count block"),
    "record-encoder": ("features.record_encoder:RecordEncoder", """problem features kinds notations room ranges columns
        met full_reads numeric numeric_features number_places missing_places moments levels spellings words guessed"""),
    "levels": ("features.vocabulary:Levels", "feature places sightings firsts variants all_numerals"),
    "notation": ("files.notation:Notation", "unit decimal dates"),
    "ranges": ("features.ranges:Ranges", "names table"),
    "matrix-encoder": ("features.matrix_encoder:MatrixEncoder", """problem plain_columns missing_columns last_seen
        known_columns ranges"""),
    "products": ("features.products:Products", "problem capacity pairs columns"),
    "arm-names": ("features.arm_names:ArmNames", "problem capacity places columns products features span"),

    "policy": ("core.policy:Policy", "problem rng"),
    "spike-slab": ("policies.spike_slab:SpikeSlab", "width learner search counts"),
    "auto": ("policies.auto:Auto", "without regressors own joint buyer taught"),
    "fair-policy": ("policies.forced_exploration:ForcedExploration", """level early counts count mean squares
        sums is_fading"""),
    "uniform": ("policies.baselines:Uniform", ""),
    "model-policy": ("policies.composed:ModelPolicy", "template rule most_columns models untaught"),
    "linucb-subset": ("theses.feature_selection.selecting:SubsetLinUCB", "subset"),
    "squarecb-fsslr": ("theses.feature_selection.selecting:SquareCBFSSLR", "subset relevant reads"),
    "squarecb-bayesian": ("theses.feature_selection.selecting:SquareCBBayesian", "subset rows inclusion chosen"),
    "fs-scb": ("theses.feature_selection.fs_scb:_FSSCB", "subset count ridge eliminate members"),
    "fs-scb-random": ("theses.feature_selection.fs_scb:RandomFSSCB", ""),
    "fs-scb-bayesian": ("theses.feature_selection.fs_scb:BayesianFSSCB", "warm_up selection early"),
    "estc": ("policies.lasso_bandits:ExploreThenCommit", "rounds remaining"),
    "lasso-bandit": ("policies.lasso_bandits:LassoBandit", "screen forced gap time sums"),
    "subspace-gp": ("policies.subspace_gp:SubspaceGP", ""),
    "si": ("theses.subspace.probing:SubspaceIdentification", """inner rank centres directions step estimator noise
        curvature slack survey basis early player=projected_policy"""),
    "survey": ("theses.subspace.survey:Survey", "directions step repeats box centre rewards sent answered"),
    "feature-search": ("acquisition.feature_search:FeatureSearch", "problem rng reads rounds"),
    "buyer": ("acquisition.buyer:Buyer", "problem seed reads rounds least_rate"),

    "greedy": ("exploration.rules:Greedy", "epsilon"),
    "optimism": ("exploration.rules:Optimism", "width"),
    "gaussian-optimism": ("policies.gp_ucb:GaussianOptimism", "wary"),
    "thompson": ("exploration.rules:Thompson", "width draws"),
    "inverse-gap": ("exploration.rules:InverseGap", "greed gamma rewards squared_error worst"),

    "sparse-learner": ("models.sparse.learner:SparseLearner", """problem catalogue=moments factor history archive
        posterior working rival schedule offers varying models rewards unseen count mean squares centre scale
        resting"""),
    "column-moments": ("models.sparse.column_moments:ColumnMoments", "sums full_rows"),
    "terms": ("models.sparse.terms:Terms", "numbers shapes columns"),
    "recent-rows": ("models.sparse.recent_rows:RecentRows", """starts columns values partial models rewards weights
        factors fresh batches batched cells"""),
    "evidence": ("models.sparse.evidence:Evidence", "terms grams rows"),
    "support-posterior": ("models.sparse.posterior:SupportPosterior", """problem rng support ratio=slab
        typical_ratio=typical_slab noise sweeps terms weights inclusion feature_inclusion energies=squared_weights"""),
    "working-model": ("models.sparse.working_model:WorkingModel", """terms means covariances energies=unread_variances
        noise"""),
    "dense-rival": ("models.sparse.dense:DenseRival", "model log_odds variance"),
    "common-factor": ("models.sparse.factor:CommonFactor", "products squares"),

    "mixture": ("models.mixture.mixture:Mixture", "ensemble rewards review tracker latest"),
    "tracker": ("models.drift.tracker:Tracker", """leading priors tallies means covariances decisions earlier scores
        shares"""),
    "coverage": ("models.drift.coverage:Coverage", "terms places covariances sums"),
    "leading-terms": ("models.drift.leading_terms:LeadingTerms", "terms shares is_joint"),
    "ensemble": ("models.mixture.ensemble:Ensemble", """window experts unweighted stacking importance multiclass weights
        count reviewed fitted queue unscored relevance leading coverage"""),
    "multiclass-test": ("models.non_linear.multiclass_test:MulticlassTest", "against"),
    "draft": ("models.mixture.background_review:BackgroundReview", "ensemble is_begun later faded=decayed"),
    "foreign-method": ("models.non_linear.foreign_regressor:ForeignMethod", "regressor fits inputs"),
    "window": ("models.window:Window", "problem rng rows moments priorities seen new"),
    "stacking": ("models.mixture.stacking:Stacking", "products rows squares"),
    "shuffling": ("models.non_linear.permutation_importance:PermutationImportance", "losses"),
    "sparse-expert": ("models.mixture.sparse_expert:SparseExpert", "learner made"),
    "effects": ("models.glm.hierarchical_glm:HierarchicalGLM", "terms parts floor unit made"),
    "effect-terms": ("models.glm.effect_terms:EffectTerms", "problem shapes centred fixed"),
    "hierarchy": ("models.glm.hierarchy:Hierarchy", """likelihood level dispersion means variances archive families
        usual factors evidence"""),
    "curved": ("models.non_linear.expert:NonLinear", "regressor terms outputs centre scale errors squares"),
    "one-winner": ("models.non_linear.multiclass:Multiclass", "guide failure success losses"),
    "profiles": ("acquisition.latent.latent_classes:LatentClasses", """model linear effects floor unit relevance
        one_winner=is_multiclass"""),
    "linear-part": ("acquisition.latent.linear_part:Linear", "terms weights levels"),
    "profile-fit": ("acquisition.latent.class_fit:Fit", """log_priors chances=probabilities
        log_chances=log_probabilities rewards variances"""),
    "codes": ("acquisition.latent.codes:Codes", "columns thresholds features first_cuts ranks sizes starts"),
    "forest": ("models.non_linear.forest:Forest", "inputs gains starts trees"),
    "multiclass-forest": ("models.non_linear.forest:MulticlassForest", ""),
    "long-run-kernel": ("models.non_linear.kernel_machine:LongRunKernel", ""),
    "kernel-machine": ("models.non_linear.kernel_machine:KernelMachine", """metric ridge freedom centres norms duals
        levels signal usual_spread=usual_deviation roots"""),
    "gradient-metric": ("models.non_linear.gradient_metric:GradientMetric", """inputs slopes leading correlations
        stretches mixed mixing"""),
    "subspace-process": ("models.non_linear.subspace_process:SubspaceProcess", """inputs metric lengths posterior level
        signal searched wants_map"""),

    "model": ("core.model:Model", "rng width"),
    "ridge": ("models.ridge:Ridge", "ridge noise delta norm weights inverse count residual log_determinant imagined"),
    "lasso": ("models.lasso:Lasso", "penalty sample schedule weights intercept"),
    "row-store": ("models.row_store:RowStore", "size table seen complete"),
    "dantzig": ("theses.feature_selection.dantzig:Dantzig", """relevant tolerance noise delta problem data weights share
        excess age due"""),
    "bayesian-selection": ("theses.feature_selection.bayesian:BayesianSelection", """spike slab inclusion noise
        iterations prior data schedule variance included chances=probabilities weights inverse"""),
    "experts": ("theses.feature_selection.experts:Experts", """members ridge eliminate problem experts columns weights
        losses alive count low high"""),
    "confidence-set": ("models.confidence:ConfidenceSet", """regressor importance_is_chance centre most_columns noise
        delta norm regret loss"""),
    "foreign-regressor": ("models.foreign:ForeignRegressor", "regressor sample schedule fitted fitted_width"),
    "moments": ("theses.feature_selection.gibbs:Moments", "gram moment squares count"),
    "spike-and-slab": ("theses.feature_selection.gibbs:SpikeAndSlab", "spike slab inclusion"),
    "geometric": ("numerics.schedule:Geometric", "growth due count"),

    "gaussian-process": ("models.gp.gaussian_process:GaussianProcess", "posterior scales count"),
    "isotropic-gp": ("models.gp.gaussian_process:IsotropicGP", """kernel length noise signal nu alpha delta norm history
        schedule covariance origin units"""),
    "exact-gp": ("models.gp.exact_gp:ExactGP", ""),
    "sketched-gp": ("models.gp.sketched_gp:SketchedGP", "oversample resample dictionary members accumulated dimension"),
    "subspace-model": ("models.gp.subspace_model:SubspaceModel", """memory dictionary kept schedule origin units metric
        lengths slopes"""),
    "metric": ("models.gp.metric:Metric", "columns weights linear ridge"),
    "kernel": ("models.gp.kernels:Kernel", "name nu alpha linear"),
    "scales": ("models.gp.marginal_likelihood:Scales", "length level signal ridge"),
    "inverse-cholesky": ("numerics.cholesky:InverseCholesky", "size inverse"),
    "posterior": ("models.gp.posteriors:Posterior", """kernel ridge points whitener=inverse_factor mean
        information_gain"""),
    "dense-posterior": ("models.gp.posteriors:DensePosterior", "dual"),
    "nystrom-posterior": ("models.gp.posteriors:NystromPosterior", "covariance"),
    "spanning-posterior": ("models.gp.posteriors:SpanningPosterior", "rows targets weights embedded"),
}
# fmt: on
